# Copy to ~/.config/dask/jobqueue.yaml and fill in your site's values.
# For another batch system, name the section pbs, sge, lsf, moab, oar or htcondor.
jobqueue:
  slurm:
    # One worker job. dfcm's kernels release the GIL, so one process uses all its cores.
    cores: 16
    memory: 64GB                        # at least 800MB for each process
    processes: 1
    walltime: "01:00:00"                # in quotes, or YAML makes a number of it
    log-directory: dask-logs

    # queue: compute                    # Slurm calls it a partition
    # account: my-project
    # interface: ib0                    # must exist on the submitting host too
    # local-directory: $TMPDIR          # a node's own disk, for chunks beyond memory
    # shared-temp-directory: $SCRATCH   # for the keys, if the nodes cannot write to your home
    # job-script-prologue:
    #   - module load python
