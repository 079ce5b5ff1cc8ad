"""Changes to the whole process, which only a command may make."""
