"""The Pipeline dock, which runs one stage at a time with settings that the user chooses."""
