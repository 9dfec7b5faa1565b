"""What the monitor shows of a process, and how the processes of a service share their figures."""
