"""What tests share: households, processes, a browser and stand-ins for the vendors."""
