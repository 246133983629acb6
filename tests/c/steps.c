// The steps on arrays, the schedules and the version. The list calls, which these are compared
// with, meet the conformance suite's reference under `cargo test`.

#include "harness.h"

enum { N = 301 };

static void the_version_and_layout_are_the_headers(void) {
  unsigned major, minor, patch;
  CHECK(sscanf(sgtula_version(), "%u.%u.%u", &major, &minor, &patch) == 3);
  CHECK(10000 * major + 100 * minor + patch == SGTULA_VERSION_NUMBER);
  CHECK(sgtula_version_number() == SGTULA_VERSION_NUMBER);

  // Programs that are already built depend on these. New fields come out of `reserved`.
  CHECK(sizeof(sgtula_theopoula_config) == 152 && sizeof(sgtula_adamw_config) == 136);
  CHECK(sizeof(sgtula_langevin_config) == 120 && sizeof(sgtula_schedule) == 112);
  CHECK(sizeof(sgtula_summary) == 120 && sizeof(sgtula_statistics) == 112);
  CHECK(sizeof(sgtula_chain_estimate) == 32 && sizeof(sgtula_chain_health) == 48);
  CHECK(sizeof(sgtula_stepper) == 160);
  if (sizeof(void *) != 8) return;
  CHECK(sizeof(sgtula_chain) == 768 && sizeof(sgtula_chain_config) == 96);
  CHECK(sizeof(sgtula_tensor) == 128 && sizeof(sgtula_potential) == 112);
  CHECK(sizeof(sgtula_sampler_config) == 168 && sizeof(sgtula_minimize_config) == 128);
  CHECK(sizeof(sgtula_cuda_controls) == 128 && sizeof(sgtula_wgpu_target) == 96);
}

static void every_status_has_its_own_message(void) {
  for (sgtula_status a = 0; a <= SGTULA_ERROR_INTERNAL; a++) {
    for (sgtula_status b = a + 1; b <= SGTULA_ERROR_INTERNAL + 1; b++) {
      CHECK(strcmp(sgtula_status_message(a), sgtula_status_message(b)) != 0);
    }
  }
  CHECK(strcmp(sgtula_status_message(UINT32_MAX), "unknown status") == 0);
}

static void theopoula_is_algorithm_1(void) {
  sgtula_theopoula_config config = sgtula_theopoula_default_config();
  float weights[N], gradients[N], momentum[N] = {0};
  double expected[N], average[N] = {0};
  fill(weights, N, 1);
  for (int i = 0; i < N; i++) expected[i] = weights[i];
  for (unsigned step = 0; step < 5; step++) {
    fill(gradients, N, 10 + step);
    gradients[7] = NAN;
    size_t skipped;
    OK(sgtula_theopoula_step_f32(&config, step, weights, gradients, momentum, N, &skipped));
    CHECK(skipped == 1);
    for (int i = 0; i < N; i++) {
      if (i == 7) continue;
      double m = average[i] = 0.82 * average[i] + 0.18 * gradients[i];
      double boosted = (1 + 0.1 / (1e-11 + fabs(m))) * m / (1 + 0.1 * fabs(m));
      expected[i] = 0.999 * expected[i] - 0.01 / (1 - pow(0.82, step + 1)) * boosted;
    }
  }
  for (int i = 0; i < N; i++) CHECK(fabs(weights[i] - expected[i]) < 1e-6);
}

// Takes each kind of step on arrays, and on a list of one tensor.
#define COMPARE_WITH_LISTS(Real, suffix, FORMAT)                                         \
  static void arrays_equal_lists_in_##suffix(void) {                                     \
    struct {                                                                             \
      Real w[N], m[N], v[N];                                                             \
    } a = {{0}, {0}, {0}}, b;                                                            \
    float values[N];                                                                     \
    Real g[N];                                                                           \
    fill(values, N, 2);                                                                  \
    for (int i = 0; i < N; i++) a.w[i] = values[i], g[i] = values[N - 1 - i];            \
    b = a;                                                                               \
    sgtula_tensor t = {.length = N, .weights = {b.w, FORMAT}, .gradients = {g, FORMAT}}; \
    for (sgtula_scheme scheme = 1; scheme <= SGTULA_SCHEME_UNTAMED; scheme++) {          \
      sgtula_langevin_config langevin = langevin_config(scheme);                         \
      langevin.seed = 3, langevin.stream = 4, langevin.offset = 5;                       \
      OK(sgtula_langevin_step_##suffix(&langevin, 6, a.w, g, N, NULL));                  \
      CHECK(!SAME(a, b));                                                                \
      OK(sgtula_langevin_step(NULL, &langevin, 6, &t, 1, NULL));                         \
      CHECK(SAME(a, b));                                                                 \
    }                                                                                    \
    sgtula_theopoula_config config = sgtula_theopoula_default_config();                  \
    config.inverse_temperature = 100, config.seed = 7;                                   \
    t.momentum = (sgtula_buffer){b.m, FORMAT};                                           \
    OK(sgtula_theopoula_step_##suffix(&config, 2, a.w, g, a.m, N, NULL));                \
    OK(sgtula_theopoula_step(NULL, &config, 2, &t, 1, NULL));                            \
    CHECK(SAME(a, b) && a.m[0] != 0);                                                    \
    sgtula_adamw_config adamw = sgtula_adamw_default_config();                           \
    t.variance = (sgtula_buffer){b.v, FORMAT};                                           \
    OK(sgtula_adamw_step_##suffix(&adamw, 3, a.w, g, a.m, a.v, N, NULL));                \
    OK(sgtula_adamw_step(NULL, &adamw, 3, &t, 1, NULL));                                 \
    CHECK(SAME(a, b) && a.v[0] > 0);                                                     \
    t.gradients.data = t.variance.data = NULL;                                           \
    OK(sgtula_theopoula_folded_step_##suffix(&config, 4, a.w, a.m, N, NULL));            \
    CHECK(!SAME(a, b));                                                                  \
    OK(sgtula_theopoula_folded_step(NULL, &config, 4, &t, 1, NULL));                     \
    CHECK(SAME(a, b));                                                                   \
  }
COMPARE_WITH_LISTS(float, f32, SGTULA_FORMAT_F32)
COMPARE_WITH_LISTS(double, f64, SGTULA_FORMAT_F64)

static void both_folds_follow_the_plain_step_under_a_schedule(void) {
  sgtula_schedule schedule = sgtula_default_schedule(5, 20);
  schedule.first_beta1 = 0.5;
  for (sgtula_fold fold = 1; fold <= SGTULA_FOLD_BACKWARD_DECAYS; fold++) {
    sgtula_theopoula_config base = sgtula_theopoula_default_config(), config;
    base.fold = fold;
    double plain = 1, plain_momentum = 0, folded = 1, folded_momentum = 0, keep, gain;
    for (unsigned step = 0; step < 20; step++) {
      double gradient = sin(step) + 0.5;
      OK(sgtula_schedule_theopoula(&schedule, &base, step, &config));
      OK(sgtula_theopoula_step_f64(&config, step, &plain, &gradient, &plain_momentum, 1, NULL));
      OK(sgtula_theopoula_accumulation(&config, &keep, &gain));
      CHECK((keep == 1) == (fold == SGTULA_FOLD_UPDATE_DECAYS));
      folded_momentum = keep * folded_momentum + gain * gradient;
      OK(sgtula_theopoula_folded_step_f64(&config, step, &folded, &folded_momentum, 1, NULL));
    }
    CHECK(plain < 0.95 && fabs(plain - folded) < 1e-14);
  }
}

static void schedules_have_their_shapes(void) {
  sgtula_schedule schedule = sgtula_default_schedule(10, 110);
  sgtula_theopoula_config base = sgtula_theopoula_default_config(), config;
  base.step_size = 0.004;
  base.seed = 9;
  OK(sgtula_schedule_theopoula(&schedule, &base, 5, &config));
  CHECK(fabs(config.step_size - 0.0024) < 1e-15 && config.seed == 9);
  CHECK(fabs(config.threshold / sqrt(3e-4 * 1e-11) - 1) < 1e-12);
  CHECK(config.beta1 == base.beta1 && config.earlier_beta1_product == SGTULA_AUTO);

  double factor;
  OK(sgtula_schedule_factor(&schedule, 34, &factor));
  CHECK(fabs(factor - (0.05 + 0.475 * (1 + sqrt(0.5)))) < 1e-15);
  schedule.decay = SGTULA_DECAY_LINEAR;
  OK(sgtula_schedule_factor(&schedule, 34, &factor));
  CHECK(fabs(factor - (0.05 + 0.95 * 0.75)) < 1e-15);

  schedule.first_threshold = SGTULA_AUTO;
  schedule.first_beta1 = 0.42;
  OK(sgtula_schedule_theopoula(&schedule, &base, 2, &config));
  CHECK(config.threshold == base.threshold && fabs(config.beta1 - 0.5) < 1e-15);
  CHECK(fabs(config.earlier_beta1_product - 0.42 * 0.46) < 1e-15);
  CHECK(fabs(config.next_beta1 - 0.54) < 1e-15);
}

int main(void) {
  RUN(the_version_and_layout_are_the_headers);
  RUN(every_status_has_its_own_message);
  RUN(theopoula_is_algorithm_1);
  RUN(arrays_equal_lists_in_f32);
  RUN(arrays_equal_lists_in_f64);
  RUN(both_folds_follow_the_plain_step_under_a_schedule);
  RUN(schedules_have_their_shapes);
}
