"""The sample stack of docker-compose.yml: its producer, two ways to launch it, and a scenario to play on it."""
