"""Running a command so that it never outlives its worker: for the jobs and the shell."""
