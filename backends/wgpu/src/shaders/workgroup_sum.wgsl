// Sums over a workgroup of `THREADS`, in a fixed order.

var<workgroup> parts: array<Quad, THREADS>;

// Every thread must call this, and gets the sum.
fn workgroup_sum(thread: u32, part: Quad) -> Quad {
    parts[thread] = part;
    for (var half = THREADS / 2u; half > 0u; half /= 2u) {
        workgroupBarrier();
        if thread < half {
            parts[thread] += parts[thread + half];
        }
    }
    return workgroupUniformLoad(&parts[0]);
}

// Kahan's sum, whose error does not grow with the number of terms.
struct CarefulSum {
    sum: Quad,
    excess: Quad,
}

fn add_carefully(so_far: CarefulSum, term: Quad) -> CarefulSum {
    let corrected = settled(term - so_far.excess);
    let sum = settled(so_far.sum + corrected);
    return CarefulSum(sum, settled(sum - so_far.sum) - corrected);
}
