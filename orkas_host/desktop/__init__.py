"""The desktop's face: a request as a dialog, or as a notification with buttons."""
