"""The factorization machine, fitted by Gibbs sampling."""
