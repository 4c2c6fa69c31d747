// Gaussian fields over points, lines and areas:
//
//   eta = X * beta + field_sd[source] * (a shared field) + own_sd[source] * (the source's own)
//
// where each field is the row's mean of one that is defined at points. The response is normal
// about eta, or a count. A count's rate is the mean of exp(eta) or inv_logit(eta) over its row.
// A Poisson row's own effect is gamma, and a binomial row's is normal and part of eta.
// Everything is standardised until the generated quantities.
//
// The fields' correlation is either that of Godoy, Prates, Quintana and Yan (arXiv 2502.15146),
//
//   exp(-((centre distance + weight * radius gap) / scale)^nu),
//
// or any other that the data give as a cubic spline in log(scale), for each pair of sites.
//
// Their sum is total_sd[source] * z, and z lives on K sites in maximin order. The first B are
// jointly normal, and each later one depends on M = B - 1 earlier neighbours: the NNGP. With
// B = K the field is exact.
functions {
  // The first of the four B-splines that are not zero at a log scale, and their values.
  tuple(int, vector) spline(real log_scale, vector knots) {
    int j = 1;
    while (j + 1 < rows(knots) && log_scale > knots[j + 1]) {
      j += 1;
    }
    real t = (log_scale - knots[j]) / (knots[j + 1] - knots[j]);
    real u = 1 - t;
    return (j, [u ^ 3, 4 - 3 * t ^ 2 * (1 + u), 4 - 3 * u ^ 2 * (1 + t), t ^ 3]' / 6);
  }

  // The correlations of some of the pairs. `shape` holds the radius weight, then nu if it is not 1.
  vector correlations(array[] int some, real log_scale, vector shape, data matrix pairs,
                      data vector knots) {
    if (rows(knots)) {
      tuple(int, vector[4]) at = spline(log_scale, knots);
      return pairs[some, at.1:at.1 + 3] * at.2;
    }
    vector[size(some)] exponent = pairs[some] * (-exp(-log_scale) * [1, shape[1]]');
    return exp(rows(shape) > 1 ? -pow(-exponent, shape[2]) : exponent);
  }

  // The log sd of the difference between near sites, over the root of 2, in a field with sd 1.
  real log_contrast(real log_scale, real nu, real spacing, vector contrasts, vector knots) {
    if (rows(knots)) {
      tuple(int, vector[4]) at = spline(log_scale, knots);
      return dot_product(contrasts[at.1:at.1 + 3], at.2);
    }
    return log1m_exp(-(spacing / exp(log_scale)) ^ nu) / 2;
  }

  // The covariance of each pair under the fields alone. Where a source has two fields, `shared`
  // and `own` are their sds over its total.
  vector field_covariances(real log_scale, vector log_own_scale, vector shape, vector shared,
                           vector own, data matrix pairs, data vector knots,
                           array[] int sources_of, array[] int within, array[] int within_ends) {
    int E = rows(pairs);
    vector[E] entries = correlations(linspaced_int_array(E, 1, E), log_scale, shape, pairs, knots);
    if (rows(own)) {
      entries .*= to_vector(shared * shared')[sources_of];
    }
    for (s in 1:rows(own)) {
      array[within_ends[s + 1] - within_ends[s]] int some
          = within[within_ends[s] + 1:within_ends[s + 1]];
      entries[some] += square(own[s]) * correlations(some, log_own_scale[s], shape, pairs, knots);
    }
    return entries;
  }

  // Adds each site's own noise, and the noise that is common to each pair of `repeats`.
  vector with_noise(vector covariances, vector own, vector common, array[] int repeats) {
    vector[rows(covariances)] entries = covariances;
    entries[:rows(own)] += own;
    entries[repeats] += common;
    return entries;
  }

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

  // Builds z from the steps, and appends its log density with the Jacobian.
  //
  // The data say roughly exp(pull * z - precision * z^2 / 2) about each site. The steps are
  // measured from the posterior that this implies, so they are centred where the data are
  // strong and non-centred where they are weak. Any pull and precision give the same model.
  vector field_from(vector steps, vector pull, vector precision, vector variances, matrix L,
                    array[] vector given, array[,] int neighbors) {
    int K = rows(steps);
    int B = rows(L);
    int M = B - 1;
    // Under a long range the first C sites move the whole map, so they answer to all of the data.
    // By their own alone, their steps would be far too long, and the sampler would diverge.
    int C = min(B, 16);
    matrix[K, C] follows;
    follows[:B] = L[:, :C];
    for (k in B + 1:K) {
      follows[k] = given[k - B, :M]' * follows[neighbors[k - B]];
    }
    // What they leave unexplained is shared by about K / C sites, so it does not average out.
    vector[K] trust = inv(1 + precision .* fmax(variances - rows_dot_self(follows), 0) * K / C);
    matrix[C, C] root = cholesky_decompose(
        add_diag(crossprod(diag_pre_multiply(sqrt(trust .* precision), follows)), 1));
    vector[C] pulled = mdivide_left_tri_low(root, ((trust .* pull)' * follows)');
    vector[K] error;
    vector[K] shrink;
    vector[K] z;
    error[:C] = mdivide_right_tri_low((pulled + steps[:C])', root)';
    shrink[:C] = inv(diagonal(root));
    z[:C] = follows[:C] * error[:C];
    for (k in C + 1:K) {
      real centre = k <= B ? L[k, :k - 1] * error[:k - 1]
                           : dot_product(given[k - B, :M], z[neighbors[k - B]]);
      real spread = k <= B ? L[k, k] : given[k - B, M + 1];
      shrink[k] = inv_sqrt(1 + precision[k] * square(spread));
      error[k] = shrink[k] * (steps[k] + shrink[k] * spread * (pull[k] - precision[k] * centre));
      z[k] = centre + spread * error[k];
    }
    return append_row(z, std_normal_lpdf(error) + sum(log(shrink)));
  }

  // The mean and the sd of each site's z given all the others, in two columns.
  matrix held_out(vector z, matrix L, array[] vector given, array[,] int neighbors) {
    int B = rows(L);
    int M = B - 1;
    matrix[B, B] whiten = mdivide_left_tri_low(L, identity_matrix(B));
    vector[rows(z)] precision;
    vector[rows(z)] slope;
    precision[:B] = columns_dot_self(whiten)';
    slope[:B] = whiten' * (whiten * z[:B]);
    for (i in 1:size(given)) {
      vector[M] weights = given[i, :M] / given[i, M + 1];
      real error = z[B + i] / given[i, M + 1] - dot_product(weights, z[neighbors[i]]);
      precision[B + i] = inv_square(given[i, M + 1]);
      slope[B + i] = error / given[i, M + 1];
      precision[neighbors[i]] += square(weights);
      slope[neighbors[i]] -= error * weights;
    }
    return append_col(z - slope ./ precision, inv_sqrt(precision));
  }

  // The log or the logit of each row's rate. Within the row, the field is taken as normal about
  // eta, with the variance that averaging `hides`.
  vector linked_rates(vector eta, vector hides, int is_binomial) {
    if (!is_binomial) {
      return eta + hides / 2;
    }
    // The seven-point Gauss-Hermite rule.
    vector[7] nodes = [-3.75043972, -2.36675941, -1.15440539, 0,
                       1.15440539, 2.36675941, 3.75043972]';
    vector[7] weights = [0.00054827, 0.03075712, 0.24012318, 0.45714286,
                         0.24012318, 0.03075712, 0.00054827]';
    vector[rows(eta)] linked = eta;
    for (i in 1:rows(eta)) {
      if (hides[i] > 1e-9) {
        vector[7] within = eta[i] + sqrt(hides[i]) * nodes;
        linked[i] = log(dot_product(weights, inv_logit(within)))
                    - log(dot_product(weights, inv_logit(-within)));
      }
    }
    return linked;
  }

  // The log probability of each count, which may be fractional. With a `gamma_variance` for each,
  // Poisson counts are negative binomial.
  vector count_densities(data vector y, data vector sizes, vector linked, vector gamma_variance,
                         int is_binomial) {
    if (is_binomial) {
      return y .* linked - sizes .* log1p_exp(linked) + lchoose(sizes, y);
    }
    vector[rows(y)] log_mean = linked + log(sizes);
    if (!rows(gamma_variance)) {
      return y .* log_mean - exp(log_mean) - lgamma(y + 1);
    }
    // Beyond this shape the gradient is lost to rounding, which would trap a chain in warm-up.
    vector[rows(y)] shape = inv(fmax(gamma_variance, 1e-8));
    vector[rows(y)] odds = log_mean - log(shape);
    return y .* odds - (y + shape) .* log1p_exp(odds) - lbeta(y + 1, shape) - log(y + shape);
  }

  // The log probability of one count whose eta is normal, by the trapezoid rule about the mode.
  // The search for that begins at `start`.
  real integrated_count(data real y, data real n, real centre, real spread, real start, real hides,
                        vector gamma_variance, int is_binomial) {
    real mode = start;
    real precision;
    for (i in 1:6) {
      real linked = linked_rates([mode]', [hides]', is_binomial)[1];
      real rate = is_binomial ? inv_logit(linked) : exp(linked);
      real excess = 1 + sum(gamma_variance) * n * rate;
      real score = (y - n * rate) / excess - (mode - centre) / square(spread);
      real variance = n * rate * (1 - is_binomial * rate);
      precision = variance * (1 + sum(gamma_variance) * y) / square(excess) + inv_square(spread);
      mode += fmin(1, fmax(-1, score / precision));
    }
    vector[33] eta = mode + linspaced_vector(33, -8, 8) / sqrt(precision);
    vector[33] densities = count_densities(
        rep_vector(y, 33), rep_vector(n, 33), linked_rates(eta, rep_vector(hides, 33), is_binomial),
        rep_vector(sum(gamma_variance), 33 * rows(gamma_variance)), is_binomial);
    return log_sum_exp(densities - square((eta - centre) / spread) / 2)
           - log(2 * spread * sqrt(2 * pi() * precision));
  }
}
data {
  int<lower=0, upper=1> is_count;
  int<lower=0, upper=is_count> is_binomial;
  int<lower=is_count, upper=1> is_latent;  // 0 integrates z out

  // The complete rows, in the order of the table.
  int<lower=1> N;
  int<lower=1> P;
  int<lower=1> S;
  matrix[N, P] X;
  vector[P] is_intercept;
  array[N] int<lower=1, upper=S> source;
  vector[N] y;
  vector<lower=0>[N] known;  // the variance of each reading's known error
  vector<lower=0>[is_count ? N : 0] sizes;  // the trials, or the offset scaled to the total count
  real log_odds;  // of all trials together, which eta is measured from

  // The sites. If z holds the noise, each row is a site. Otherwise coincident rows share one.
  int<lower=0, upper=1> z_holds_noise;
  int<lower=1, upper=N> K;
  array[N] int<lower=1, upper=K> site_of;
  array[K] int<lower=1, upper=N> row_of;
  int<lower=1, upper=K> B;
  int<lower=B - 1, upper=B - 1> M;
  array[K - B, M] int<lower=1, upper=K> neighbors;

  // Each site with itself, then each other pair that is needed, once. A row of `pairs` is the
  // centre distance and the radius gap, or with knots the coefficients of the B-splines.
  int<lower=K> E;
  int<lower=0> G;
  vector[G] knots;  // evenly spaced values of log(scale)
  matrix[E, G + 2] pairs;
  array[B * B] int<lower=1, upper=E> among_first;
  array[K - B, M * M] int<lower=1, upper=E> among_neighbors;
  array[K - B, M] int<lower=1, upper=E> toward_neighbors;
  array[E] int<lower=1, upper=S * S> sources_of;  // as a position in an S by S matrix
  array[S + 1] int<lower=0, upper=E> within_ends;
  array[within_ends[S + 1]] int<lower=1, upper=E> within;  // the pairs in each source in turn
  // The pairs of sites that are one source's readings of one geometry, as after a join.
  int<lower=0, upper=E> R;
  array[R] int<lower=1, upper=E> repeats;
  array[R] int<lower=1, upper=S> repeat_source;
  // These only guide the sampler: a typical distance to the nearest site, and a spline.
  real<lower=0> spacing;
  vector[G ? G + 2 : 0] contrasts;

  // How many of each parameter are estimated. With none, the fixed value is used.
  int<lower=0, upper=1> n_scale;
  int<lower=0, upper=1> n_nu;
  int<lower=0, upper=1> n_radius_weight;
  int<lower=0, upper=S> n_variance;
  int<lower=0, upper=S> n_nugget;
  int<lower=0, upper=S> n_own_scale;
  int<lower=0, upper=S> n_own_variance;  // 0 leaves out the sources' own fields
  int<lower=0, upper=max(n_own_variance - 1, 0)> n_loading;
  int<lower=0, upper=S> n_repeat;
  real<lower=0> fixed_scale;
  real<lower=0> fixed_nu;
  real<lower=0> fixed_radius_weight;
  real<lower=0> fixed_variance;
  real<lower=0> fixed_nugget;
  real<lower=0> fixed_own_scale;
  array[S] int<lower=1, upper=S> variance_of;
  array[S] int<lower=1, upper=S> nugget_of;
  array[S] int<lower=1, upper=S> own_scale_of;
  int<lower=1, upper=S> reference;  // the source with the most rows, whose loading is 1
  array[n_loading] int<lower=1, upper=S> loaded;  // the others, if theirs are estimated
  array[n_repeat] int<lower=1, upper=S> repeated;  // the sources that have repeats
  vector<lower=0>[n_repeat] least_repeat;  // where copies leave the w of nugget / (nugget + w)
  vector<lower=0>[n_repeat] start_repeat;

  // Priors: the mean and sd of a normal for each logarithm, and for each loading itself.
  array[n_scale, 2] real prior_scale;
  array[n_nu, 2] real prior_nu;
  array[n_radius_weight, 2] real prior_radius_weight;
  array[n_variance, 2] real prior_variance;
  array[n_nugget, 2] real prior_nugget;
  array[n_own_scale, 2] real prior_own_scale;
  array[n_own_variance, 2] real prior_own_variance;
  array[n_loading, 2] real prior_loading;
  array[n_repeat, 2] real prior_repeat;
  // prior_beta * [beta, -1] is standard normal. A row of zeros makes the prior flat.
  matrix[P, P + 1] prior_beta;

  // Back to the table's units.
  real<lower=0> length_unit;
  real<lower=0> response_unit;
  vector[P] coefficient_shift;
  matrix[P, P] coefficient_map;
  vector[N] log_jacobian;  // of y by the response
}
transformed data {
  real shortest = G ? knots[1] : negative_infinity();
  real longest = G ? knots[G] : positive_infinity();
  int has_gamma = is_count && !is_binomial && (n_nugget || fixed_nugget > 0);
  int has_nu = n_nu || fixed_nu != 1;
  array[K] int rows_at = zeros_int_array(K);
  for (k in site_of) {
    rows_at[k] += 1;
  }
  // These only guide the sampler. Least squares gives beta a centre and uncorrelated axes.
  matrix[P, P] beta_axes = inverse(qr_thin_R(X));
  vector[P] beta_centre = is_count ? zeros_vector(P) : beta_axes * ((X * beta_axes)' * y);
  beta_axes *= is_count ? sqrt(N) : norm2(y - X * beta_centre);
  real level_precision = dot_self(prior_beta[:, :P] * is_intercept);
  // About how far a hidden variance of 1 moves the link of a rate.
  real tilt = is_binomial ? 0.5 - inv_logit(log_odds) : 0.5 * is_count;
  // A normal approximation to each count's likelihood.
  vector[rows(sizes)] count_precision;
  vector[rows(sizes)] count_pull;
  if (is_binomial) {
    vector[N] chance = (y + inv_logit(log_odds)) ./ (sizes + 1);
    count_precision = sizes .* chance .* (1 - chance);
    count_pull = y - sizes .* chance + count_precision .* (logit(chance) - log_odds);
  } else if (is_count) {
    count_precision = y + sizes ./ (sizes + 1);
    count_pull = y + count_precision .* (log(count_precision ./ sizes) - 1);
  }
}
parameters {
  vector[P] raw_beta;
  vector<lower=shortest, upper=longest>[n_scale] free_log_scale;
  vector<lower=log(0.01), upper=0>[n_nu] log_nu;
  vector[n_radius_weight] log_radius_weight;
  vector[n_variance] raw_sd;
  vector[n_nugget] raw_noise_sd;
  vector[n_loading] raw_loading;
  vector<lower=shortest, upper=longest>[n_own_scale] free_log_own_scale;
  vector[n_own_variance] raw_own_sd;
  // Copies could instead drive the whole nugget to 0, so w starts near what the repeats show.
  vector<offset=log(start_repeat)>[n_repeat] log_repeat;
  vector[is_latent ? K : 0] steps;
}
transformed parameters {
  vector[P] beta = beta_centre + beta_axes * raw_beta;
  real log_scale = n_scale ? free_log_scale[1] : log(fixed_scale);
  vector[S] log_own_scale
      = n_own_scale ? free_log_own_scale[own_scale_of] : rep_vector(log(fixed_own_scale), S);
  real nu = n_nu ? exp(log_nu[1]) : fixed_nu;
  real radius_weight = n_radius_weight ? exp(log_radius_weight[1]) : fixed_radius_weight;
  // Data fix how much near rows differ far better than a field's sd, or the noise's share.
  // So raw_sd is the log sd of that difference, and raw_noise_sd the log ratio of its two
  // parts. Each change is a shift, with a Jacobian of 1.
  vector[n_variance] log_sd = raw_sd;
  vector[n_nugget] log_noise_sd = raw_noise_sd;
  vector[n_own_variance] log_own_sd = raw_own_sd;
  for (j in 1:min(n_variance, n_nugget)) {
    log_sd[j] -= log1p_exp(2 * raw_noise_sd[j]) / 2;
    log_noise_sd[j] += log_sd[j];
  }
  // Likewise they fix the sum of a source's two fields far better than how it is split.
  vector[S] loading = ones_vector(S);
  real log_volume = 0;  // the Jacobian of the loadings
  if (n_own_variance && n_variance) {
    log_sd[1] -= log1p_exp(2 * raw_own_sd[reference]) / 2;
    log_own_sd[reference] += log_sd[1];
  }
  for (j in 1:n_loading) {
    int s = loaded[j];
    if (n_nugget == S) {
      log_own_sd[s] -= log1p_exp(2 * raw_noise_sd[nugget_of[s]]) / 2;
      log_noise_sd[nugget_of[s]] += log_own_sd[s];
    }
    log_volume += log_own_sd[s] - log_sd[1];
    loading[s] = exp(log_own_sd[s] - log_sd[1]) * tanh(raw_loading[j]);
    log_own_sd[s] -= log(cosh(raw_loading[j]));
  }
  log_sd -= log_contrast(log_scale, nu, spacing, contrasts, knots);
  for (s in 1:n_own_variance) {
    log_own_sd[s] -= log_contrast(log_own_scale[s], nu, spacing, contrasts, knots);
  }
  vector[S] field_sd
      = loading .* (n_variance ? exp(log_sd[variance_of]) : rep_vector(sqrt(fixed_variance), S));
  vector[S] noise_sd = n_nugget ? exp(log_noise_sd[nugget_of]) : rep_vector(sqrt(fixed_nugget), S);
  vector[S] total_sd = n_own_variance ? hypot(field_sd, exp(log_own_sd)) : field_sd;
  // The part of each nugget that repeats have in common, and the rest.
  vector[S] common_noise = zeros_vector(S);
  vector[S] own_noise = square(noise_sd);
  for (j in 1:n_repeat) {
    int s = repeated[j];
    real w = least_repeat[j] + exp(log_repeat[j]);
    common_noise[s] = square(own_noise[s]) / (own_noise[s] + w);
    own_noise[s] *= w / (own_noise[s] + w);
  }
  vector[is_latent ? N : 0] eta;
  real log_field;  // the log density of the steps, or of y if z is integrated out
  real log_stretch;  // the Jacobian of the overall level
  real log_response = 0;  // that of y given eta
  {
    vector[N] size_of = total_sd[source];
    vector[N] noise = own_noise[source] + known;
    vector[E] fields = field_covariances(
        log_scale, log_own_scale, head([radius_weight, nu]', 1 + has_nu), field_sd ./ total_sd,
        exp(log_own_sd) ./ total_sd[:n_own_variance], pairs, knots, sources_of, within, within_ends);
    vector[E] entries = with_noise(fields, (noise ./ square(size_of))[row_of[:K * z_holds_noise]],
                                   (common_noise ./ square(total_sd))[repeat_source], repeats);
    matrix[B, B] L = cholesky_decompose(to_matrix(entries[among_first], B, B));
    array[K - B] vector[M + 1] given = conditionals(entries, among_neighbors, toward_neighbors, B);
    vector[N] hides = square(size_of) .* (1 - fields[site_of]);
    // The longer the field's range, the less the data say of the overall level. So that is
    // stretched by its rough sd: what the first sites and the prior leave, and what counting adds.
    vector[B] whitened = mdivide_left_tri_low(L, inv(size_of[row_of[:B]]));
    real counting = is_count ? inv(sum(count_precision)) : 0;
    if (has_gamma || !is_count) {
      counting += mean(noise) / N;
    }
    log_stretch = log(inv(dot_self(whitened) + level_precision) + counting) / 2;
    beta += expm1(log_stretch) * mean(X * (beta_axes * raw_beta)) * is_intercept;
    // Data fix the overall rate rather than the intercept. This is a shift.
    beta -= tilt * mean(hides) * is_intercept;
    vector[N] trend = X * beta;
    if (is_latent) {
      vector[K] pull = rep_vector(0, K);
      vector[K] precision = rep_vector(0, K);
      for (i in 1:N) {
        real row_precision = is_count ? count_precision[i] : inv(noise[i]);
        real row_pull = is_count ? count_pull[i] : row_precision * y[i];
        real weight = has_gamma ? size_of[i] / (1 + row_precision * noise[i]) : size_of[i];
        pull[site_of[i]] += weight * (row_pull - row_precision * (trend[i] + tilt * hides[i]));
        precision[site_of[i]] += weight * size_of[i] * row_precision;
      }
      vector[K + 1] built = field_from(steps, pull, precision, entries[:K], L, given, neighbors);
      eta = trend + size_of .* built[site_of];
      log_field = built[K + 1];
      if (is_count) {
        vector[N] linked = linked_rates(log_odds + eta, hides, is_binomial);
        log_response = sum(count_densities(y, sizes, linked, noise[:N * has_gamma], is_binomial));
      } else {
        log_response = normal_lpdf(y | eta, sqrt(noise));
      }
    } else {
      vector[N] z = (y - trend) ./ size_of;
      log_field = field_density(z[row_of], L, given, neighbors) - sum(log(abs(size_of)));
    }
  }
}
model {
  target += -dot_self(prior_beta * append_row(beta, -1)) / 2 + log_stretch;
  target += normal_lpdf(free_log_scale | prior_scale[:, 1], prior_scale[:, 2]);
  target += normal_lpdf(log_nu | prior_nu[:, 1], prior_nu[:, 2]);
  target += normal_lpdf(log_radius_weight | prior_radius_weight[:, 1], prior_radius_weight[:, 2]);
  target += normal_lpdf(2 * log_sd | prior_variance[:, 1], prior_variance[:, 2]);
  target += normal_lpdf(2 * log_noise_sd | prior_nugget[:, 1], prior_nugget[:, 2]);
  target += normal_lpdf(free_log_own_scale | prior_own_scale[:, 1], prior_own_scale[:, 2]);
  target += normal_lpdf(2 * log_own_sd | prior_own_variance[:, 1], prior_own_variance[:, 2]);
  target += normal_lpdf(loading[loaded] | prior_loading[:, 1], prior_loading[:, 2]) + log_volume;
  target += normal_lpdf(log_repeat | prior_repeat[:, 1], prior_repeat[:, 2]);
  target += log_field + log_response;
}
generated quantities {
  vector[P] coefficient = coefficient_shift + coefficient_map * beta;
  real scale = length_unit * exp(log_scale);
  vector[S] variance = square(response_unit * field_sd);
  vector[S] nugget = square(response_unit * noise_sd);
  vector[n_own_variance] own_scale = length_unit * exp(log_own_scale[:n_own_variance]);
  vector[n_own_variance] own_variance = square(response_unit * exp(log_own_sd));
  vector[n_repeat ? S : 0] repeat_correlation;
  if (n_repeat) {
    repeat_correlation = common_noise ./ square(noise_sd);
  }
  // The log or the logit of each row's own rate, less that of the overall rate.
  vector[is_count ? N : 0] linked_rate;
  // Each row's log density given the other rows' z. Given its own z too, the row would be
  // predicted from itself, and importance sampling could not take it out again.
  vector[N] log_lik = log_jacobian;
  {
    vector[N] trend = X * beta;
    vector[N] size_of = total_sd[source];
    vector[N] noise = own_noise[source] + known;
    vector[E] fields = field_covariances(
        log_scale, log_own_scale, head([radius_weight, nu]', 1 + has_nu), field_sd ./ total_sd,
        exp(log_own_sd) ./ total_sd[:n_own_variance], pairs, knots, sources_of, within, within_ends);
    vector[E] entries = with_noise(fields, (noise ./ square(size_of))[row_of[:K * z_holds_noise]],
                                   (common_noise ./ square(total_sd))[repeat_source], repeats);
    vector[N] hides = square(size_of) .* (1 - fields[site_of]);
    matrix[N, 2] held = held_out(
        (((is_latent ? eta : y) - trend) ./ size_of)[row_of],
        cholesky_decompose(to_matrix(entries[among_first], B, B)),
        conditionals(entries, among_neighbors, toward_neighbors, B), neighbors)[site_of];
    if (is_count) {
      linked_rate = linked_rates(log_odds + eta, hides, is_binomial) - log_odds;
    }
    for (i in 1:N) {
      int is_alone = rows_at[site_of[i]] == 1;
      real centre = is_alone ? trend[i] + size_of[i] * held[i, 1] : eta[i];
      real spread = is_alone * abs(size_of[i]) * held[i, 2];
      vector[has_gamma] gamma_variance = rep_vector(noise[i], has_gamma);
      if (!is_count) {
        log_lik[i] += normal_lpdf(y[i] | centre, sqrt(square(spread) + is_latent * noise[i]));
      } else if (is_alone) {
        log_lik[i] += integrated_count(y[i], sizes[i], log_odds + centre, spread, log_odds + eta[i],
                                       hides[i], gamma_variance, is_binomial);
      } else {
        log_lik[i] += count_densities(y[i:i], sizes[i:i], log_odds + linked_rate[i:i],
                                      gamma_variance, is_binomial)[1];
      }
      if (has_gamma) {
        // The row's own effect given its count. A tiny shape can round a draw to 0.
        real shape = inv(noise[i]);
        real effect = gamma_rng(shape + y[i], shape + sizes[i] * exp(linked_rate[i]));
        linked_rate[i] += log(fmax(effect, 1e-300));
      }
    }
  }
}
