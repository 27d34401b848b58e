"""The header with which a load balancer names its client."""
