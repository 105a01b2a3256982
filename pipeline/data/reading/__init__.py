"""Files as people save them in; archives and covariates out."""
