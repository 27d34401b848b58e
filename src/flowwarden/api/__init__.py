"""The functions that `flowwarden` exports; each command is a thin call of one."""
