"""The tuned model: members fitted on leaves, their blend, and how sure it is."""
