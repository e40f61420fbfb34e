import { execFileSync } from 'node:child_process';
import { parseEnv } from 'node:util';

export const readAddresses = () => parseEnv(execFileSync('bash', ['scripts/stack.sh', 'env'], { encoding: 'utf8' }));

export default function setup(project) {
  project.provide('stack', readAddresses());
}
