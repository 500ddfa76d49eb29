"""One turn on Pydantic AI."""
