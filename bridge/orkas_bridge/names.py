"""Names that the host needs too, without importing the relay."""

PROGRAM = "orkas-bridge"
FILE_VARIABLE = "ORKAS_BRIDGE_FILE"
