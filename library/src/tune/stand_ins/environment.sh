# shellcheck shell=sh
PATH=$ECOST_STAND_INS/bin:$PATH:$ECOST_STAND_INS/last
# Slurm's own commands stop at an empty configuration, however they are called.
export SLURM_CONF="$ECOST_STAND_INS/slurm.conf"
# MPI's launchers start every rank here, and do not look for a batch system.
export OMPI_MCA_ras='^slurm,tm,lsf,gridengine' OMPI_MCA_plm='^slurm,tm,lsf'
export PRTE_MCA_ras='^slurm,pbs,lsf,gridengine' PRTE_MCA_plm='^slurm,tm,lsf'
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
export OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export HYDRA_LAUNCHER=fork HYDRA_RMK=user I_MPI_HYDRA_BOOTSTRAP=fork I_MPI_HYDRA_RMK=user
