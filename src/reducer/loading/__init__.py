"""From files as people have them to a module and its inputs."""
