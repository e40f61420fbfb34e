-- The lease that the deployment last wrote to its object store. A dump carries it, and so tells where it was made.
ALTER TABLE threatweir.deployments ADD lease jsonb;
