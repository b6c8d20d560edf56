"""Memory is what agents keep between conversations. All of it is plain files, which are the user's."""
