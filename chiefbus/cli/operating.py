from chiefbus.cli.common import group

app = group()
