"""What every route shares: keys, limits on bodies, errors, logging and the OpenAPI document."""
