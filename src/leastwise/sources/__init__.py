"""Reading: files, frames and streams as chunks of typed columns."""
