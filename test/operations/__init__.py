"""What happens around views in production: backups, replication, standbys and upgrades."""
