"""What agents keep from one conversation to the next. All of it is plain files, which are the user's."""
