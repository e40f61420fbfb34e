import { execFileSync } from 'node:child_process';
import { parseEnv } from 'node:util';

export default function setup(project) {
  project.provide('stack', parseEnv(execFileSync('bash', ['scripts/stack.sh', 'env'], { encoding: 'utf8' })));
}
