"""Click prediction with DLRM (Naumov et al. 2019, arXiv 1906.00091)."""
