"""Local polynomial regression. Nadaraya-Watson is degree 0."""
