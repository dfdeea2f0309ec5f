"""What a reduced bug needs, how it reads, and whether two bugs are one."""
