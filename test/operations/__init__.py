"""What happens around views in production: migrations, backups, failover, security, faults."""
