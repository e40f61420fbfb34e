// The tests of a worker share one process with the commands that they run, so each test starts by clearing what those leave.
import { beforeEach, vi } from 'vitest';
import { forgetSecrets } from '../../../src/core/secrets.js';
import { isMachineSetting } from '../environment.js';

for (const name of Object.keys(process.env).filter(isMachineSetting)) delete process.env[name];
process.env.AWS_EC2_METADATA_DISABLED = 'true';
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';

beforeEach(() => {
  const { TZ } = process.env;
  return () => {
    // A schedule sets the process's zone to UTC.
    process.env.TZ = TZ;
    forgetSecrets();
    // A spy on a fake timer would put that timer back if it were restored later.
    vi.restoreAllMocks();
    vi.useRealTimers();
  };
});
