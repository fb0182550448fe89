# Bootstraps a logistic regression. The arguments are the numbers of patients and of resamples.
given <- as.integer(commandArgs(TRUE))
n <- given[1]
set.seed(1)
patients <- data.frame(matrix(rnorm(n * 12), n), site = factor(sample(8, n, TRUE)))
patients$ill <- rbinom(n, 1, plogis(patients$X1 - 0.5 * patients$X2))
refit <- function() coef(glm(ill ~ ., binomial, patients[sample(n, n, TRUE), ]))[2:13]
write.csv(t(replicate(given[2], refit())), "coefficients.csv")
