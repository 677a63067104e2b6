"""A real Apache Kafka broker on 127.0.0.1, from Maven artifacts or in a container."""
