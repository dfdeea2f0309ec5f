"""The jobs that a user can ask for, put together from the layers below."""
