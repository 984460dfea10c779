"""What the mount tests share: daemons, clusters, models and drivers."""
