"""The built-in brains: which vendors there are, and how each is spoken to. They see neither Redis nor the gate."""
