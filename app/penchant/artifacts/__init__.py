"""Where trained versions are kept: in a folder, or in S3."""
