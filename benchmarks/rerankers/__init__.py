"""The fair arm beside the re-rankers of FairDiverse, on the same scores."""
