"""Running a list of transforms on a recording, whoever wrote them."""
