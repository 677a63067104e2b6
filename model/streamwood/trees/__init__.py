"""The node layout that exact and Hoeffding trees share, and what works on any tree."""
