"""Beyond this pool's own machines: attached HTCondor pools, and grid jobs that run on EC2 or HTCondor.

sources    what the rest of Caraway asks about a pool, whether it is this one or an attached one
grid       keeps each grid job in step with its launch on a back end
backends   one module for each kind of `grid_resource`
attached   mirrors the attached pools, and passes users' actions on to them
htcondor   calls HTCondor's bindings
"""
