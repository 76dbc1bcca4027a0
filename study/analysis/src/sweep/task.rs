//! Which of a sweep's rows this process takes, under `mpirun`, `srun` or a Slurm array.

/// For each launcher, the variables that hold a process's rank and the number of ranks.
const LAUNCHERS: [[&str; 2]; 3] = [
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["PMI_RANK", "PMI_SIZE"],
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"],
];

/// One of several processes that run the same sweep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task {
    /// From 0.
    pub index: u64,
    pub count: u64,
}

impl Task {
    const ONLY: Self = Self { index: 0, count: 1 };

    /// Reads the environment through `variable`. The ranks of a launcher within an array divide that task's share.
    pub fn from_environment(variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let number = |name: &str| variable(name)?.trim().parse::<u32>().ok().map(u64::from);
        let rank = LAUNCHERS.iter().find_map(|[index, count]| {
            Some(Self {
                index: number(index)?,
                count: number(count)?,
            })
        });
        let array =
            match ["ID", "MIN", "MAX", "COUNT"]
                .map(|name| number(&format!("SLURM_ARRAY_TASK_{name}")))
            {
                [None, ..] => None,
                [Some(id), Some(min), Some(max), Some(count)] if id >= min => {
                    let step = number("SLURM_ARRAY_TASK_STEP").unwrap_or(1).max(1);
                    if min + step * count.saturating_sub(1) != max {
                        return Err(
                            "the array's numbers are uneven: give one range, such as --array=0-7"
                                .into(),
                        );
                    }
                    Some(Self {
                        index: (id - min) / step,
                        count,
                    })
                }
                _ => return Err(
                    "SLURM_ARRAY_TASK_ID is set, but its _MIN, _MAX and _COUNT do not go with it"
                        .into(),
                ),
            };
        if rank.is_none() && array.is_none() {
            return Err("start it with mpirun, with srun, or in a Slurm array".into());
        }
        match [array, rank].map(|task| task.unwrap_or(Self::ONLY)) {
            [array, rank] if array.index < array.count && rank.index < rank.count => Ok(Self {
                index: array.index * rank.count + rank.index,
                count: array.count * rank.count,
            }),
            _ => Err("the launcher's variables give this task a number beyond their count".into()),
        }
    }

    /// The indices of this task's rows, in order. Rows are dealt out from the heaviest down, so that shares are about equal.
    pub fn share(self, weights: &[f64]) -> Vec<usize> {
        let mut rows = Vec::from_iter(0..weights.len());
        rows.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]));
        let mut own = Vec::from_iter(
            rows.into_iter()
                .skip(self.index as usize)
                .step_by(self.count as usize),
        );
        own.sort_unstable();
        own
    }
}
