"""The processes behind the inbox: admission, brains, jobs and the sweep."""
