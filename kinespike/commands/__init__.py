"""One module for each command other than LightningCLI's."""
