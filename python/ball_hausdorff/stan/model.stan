// A Gaussian field over points and areas, under the ball-Hausdorff distance
// (Godoy, Prates, Quintana and Yan, arXiv 2502.15146):
//
//   eta = X * beta + field_sd[source] * z
//   correlation of z = exp(-((centre distance + weight * radius gap) / scale)^nu)
//
// The response is normal about eta, or Poisson with eta as its log relative risk.
// Everything is standardised until the generated quantities.
//
// z lives on K sites in maximin order. The first B are jointly normal, and each later
// one depends on M = B - 1 earlier neighbours: the NNGP. With B = K the field is exact.
functions {
  // For each later site: its neighbours' kriging weights, then its sd given them.
  array[] vector conditionals(vector entries, array[,] int among, array[,] int toward, int B) {
    int M = B - 1;
    array[size(toward)] vector[M + 1] result;
    for (i in 1:size(toward)) {
      vector[M] cross = entries[toward[i]];
      vector[M] weights = mdivide_left_spd(to_matrix(entries[among[i]], M, M), cross);
      result[i] = append_row(weights, sqrt(entries[B + i] - dot_product(weights, cross)));
    }
    return result;
  }

  // The log density of a known z.
  real field_density(vector z, matrix L, array[] vector given, array[,] int neighbors) {
    int B = rows(L);
    int M = B - 1;
    vector[rows(z)] error;
    vector[rows(z)] spread;
    error[:B] = mdivide_left_tri_low(L, z[:B]);
    spread[:B] = diagonal(L);
    for (i in 1:size(given)) {
      spread[B + i] = given[i, M + 1];
      error[B + i] = (z[B + i] - dot_product(given[i, :M], z[neighbors[i]])) / spread[B + i];
    }
    return std_normal_lpdf(error) - sum(log(spread));
  }

  // Builds z site by site, and appends its log density with the Jacobian.
  //
  // The data say roughly exp(pull * z - precision * z^2 / 2) about each site. A step is
  // measured from the posterior that this implies, so it is centred where the data are
  // strong and non-centred where they are weak. Any pull and precision give the same model.
  vector field_from(vector steps, vector pull, vector precision, matrix L,
                    array[] vector given, array[,] int neighbors) {
    int B = rows(L);
    int M = B - 1;
    vector[rows(steps)] z;
    vector[rows(steps)] error;
    vector[rows(steps)] shrink;
    for (k in 1:rows(steps)) {
      real centre = 0;
      real spread = k <= B ? L[k, k] : given[k - B, M + 1];
      if (k > B) {
        centre = dot_product(given[k - B, :M], z[neighbors[k - B]]);
      } else if (k > 1) {
        centre = L[k, :k - 1] * error[:k - 1];
      }
      shrink[k] = inv_sqrt(1 + precision[k] * square(spread));
      error[k] = shrink[k] * (steps[k] + shrink[k] * spread * (pull[k] - precision[k] * centre));
      z[k] = centre + spread * error[k];
    }
    return append_row(z, std_normal_lpdf(error) + sum(log(shrink)));
  }
}
data {
  int<lower=0, upper=1> is_poisson;
  int<lower=is_poisson, upper=1> is_latent;  // 0 integrates z out

  // The rows, in the order of the table.
  int<lower=1> N;
  int<lower=1> P;
  int<lower=1> S;
  matrix[N, P] X;
  array[N] int<lower=1, upper=S> source;
  vector[is_poisson ? 0 : N] y;
  array[is_poisson ? N : 0] int<lower=0> counts;
  vector<lower=0>[is_poisson ? N : 0] expected;  // the offset, scaled to the total count

  // The sites. If z holds the noise, each row is a site. Otherwise coincident rows share one.
  int<lower=0, upper=1> z_holds_noise;
  int<lower=1, upper=N> K;
  array[N] int<lower=1, upper=K> site_of;
  array[K] int<lower=1, upper=N> row_of;
  int<lower=1, upper=K> B;
  int<lower=B - 1, upper=B - 1> M;
  array[K - B, M] int<lower=1, upper=K> neighbors;

  // Each pair of sites that is needed, once: its centre distance and its radius gap.
  int<lower=0> D;
  matrix<lower=0>[D, 2] distances;
  real<lower=0> spacing;  // a typical distance to the nearest site
  // Positions in a list of the K variances followed by the D correlations.
  array[B * B] int<lower=1, upper=K + D> among_first;
  array[K - B, M * M] int<lower=1, upper=K + D> among_neighbors;
  array[K - B, M] int<lower=1, upper=K + D> toward_neighbors;

  // How many of each parameter are estimated. With none, the fixed value is used.
  int<lower=0, upper=1> n_scale;
  int<lower=0, upper=1> n_nu;
  int<lower=0, upper=1> n_radius_weight;
  int<lower=0, upper=S> n_variance;
  int<lower=0, upper=S> n_nugget;
  real<lower=0> fixed_scale;
  real<lower=0, upper=1> fixed_nu;
  real<lower=0> fixed_radius_weight;
  real<lower=0> fixed_variance;
  real<lower=0> fixed_nugget;
  array[S] int<lower=1, upper=S> variance_of;
  array[S] int<lower=1, upper=S> nugget_of;

  // Priors. A pair is a mean and an sd, except for the two shapes of nu's beta.
  real<lower=0> prior_inverse_scale;
  vector<lower=0>[2] prior_nu;
  vector[2] prior_log_radius_weight;
  vector[2] prior_log_sd;
  vector[2] prior_log_noise_sd;
  matrix[P, 2] prior_beta;

  // Back to the table's units.
  real<lower=0> length_unit;
  real<lower=0> response_unit;
  vector[P] coefficient_shift;
  matrix[P, P] coefficient_map;
}
transformed data {
  // These only guide the sampler. Least squares gives beta a centre and uncorrelated axes.
  matrix[P, P] beta_axes = inverse(qr_thin_R(X));
  vector[P] beta_centre = is_poisson ? zeros_vector(P) : beta_axes * ((X * beta_axes)' * y);
  beta_axes *= is_poisson ? sqrt(N) : norm2(y - X * beta_centre);
  // A normal approximation to each count's likelihood.
  vector[size(counts)] count_precision = to_vector(counts) + expected ./ (expected + 1);
  vector[size(counts)] count_pull
      = to_vector(counts) + count_precision .* (log(count_precision ./ expected) - 1);
}
parameters {
  vector[P] raw_beta;
  vector<lower=0>[n_scale] inverse_scale;
  vector<lower=0.01, upper=1>[n_nu] free_nu;
  vector[n_radius_weight] log_radius_weight;
  vector[n_variance] raw_sd;
  vector[n_nugget] raw_noise_sd;
  vector[is_latent ? K : 0] steps;
}
transformed parameters {
  vector[P] beta = beta_centre + beta_axes * raw_beta;
  real decay = n_scale ? inverse_scale[1] : 1 / fixed_scale;
  real nu = n_nu ? free_nu[1] : fixed_nu;
  real radius_weight = n_radius_weight ? exp(log_radius_weight[1]) : fixed_radius_weight;
  // Data fix how much near rows differ far better than the field's sd, or the noise's share.
  // So raw_sd is the log sd of that difference, and raw_noise_sd the log ratio of its two
  // parts. Each change is a shift, with a Jacobian of 1.
  vector[n_variance] log_sd = raw_sd;
  vector[n_nugget] log_noise_sd = raw_noise_sd;
  for (j in 1:min(n_variance, n_nugget)) {
    log_sd[j] -= log1p_exp(2 * raw_noise_sd[j]) / 2;
    log_noise_sd[j] += log_sd[j];
  }
  log_sd -= log1m_exp(-(decay * spacing) ^ nu) / 2;
  vector[S] field_sd = n_variance ? exp(log_sd[variance_of]) : rep_vector(sqrt(fixed_variance), S);
  vector[S] noise_sd = n_nugget ? exp(log_noise_sd[nugget_of]) : rep_vector(sqrt(fixed_nugget), S);
  vector[is_latent ? N : 0] eta;
  real log_field;  // the log density of the steps, or of y if z is integrated out
  {
    vector[D] exponent = distances * [-decay, -decay * radius_weight]';
    vector[S] own = 1 + z_holds_noise * square(noise_sd ./ field_sd);
    vector[K + D] entries = append_row(
        own[source[row_of]], exp(n_nu || fixed_nu != 1 ? -pow(-exponent, nu) : exponent));
    matrix[B, B] L = cholesky_decompose(to_matrix(entries[among_first], B, B));
    array[K - B] vector[M + 1] given = conditionals(entries, among_neighbors, toward_neighbors, B);
    vector[N] trend = X * beta;
    vector[N] loading = field_sd[source];
    if (is_latent) {
      vector[K] pull = rep_vector(0, K);
      vector[K] precision = rep_vector(0, K);
      vector[K + 1] built;
      for (i in 1:N) {
        real row_precision = is_poisson ? count_precision[i] : inv_square(noise_sd[source[i]]);
        real row_pull = is_poisson ? count_pull[i] : row_precision * y[i];
        pull[site_of[i]] += loading[i] * (row_pull - row_precision * trend[i]);
        precision[site_of[i]] += square(loading[i]) * row_precision;
      }
      built = field_from(steps, pull, precision, L, given, neighbors);
      eta = trend + loading .* built[site_of];
      log_field = built[K + 1];
    } else {
      vector[N] z = (y - trend) ./ loading;
      log_field = field_density(z[row_of], L, given, neighbors) - sum(log(loading));
    }
  }
}
model {
  target += normal_lpdf(beta | prior_beta[:, 1], prior_beta[:, 2]);
  target += exponential_lpdf(inverse_scale | prior_inverse_scale);
  target += beta_lpdf(free_nu | prior_nu[1], prior_nu[2]);
  target += normal_lpdf(log_radius_weight | prior_log_radius_weight[1], prior_log_radius_weight[2]);
  target += normal_lpdf(log_sd | prior_log_sd[1], prior_log_sd[2]);
  target += normal_lpdf(log_noise_sd | prior_log_noise_sd[1], prior_log_noise_sd[2]);

  target += log_field;
  if (is_poisson) {
    target += poisson_log_lpmf(counts | log(expected) + eta);
  } else if (is_latent) {
    target += normal_lpdf(y | eta, noise_sd[source]);
  }
}
generated quantities {
  vector[P] coefficient = coefficient_shift + coefficient_map * beta;
  real scale = length_unit / decay;
  vector[S] variance = square(response_unit * field_sd);
  vector[S] nugget = square(response_unit * noise_sd);
}
