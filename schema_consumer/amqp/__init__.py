"""The RabbitMQ side: connections, the consumer session and dead letters."""
