from chiefbus.cli import main

main()
