import { execFileSync } from 'node:child_process';
import provideAddresses from './addresses.js';

export default function setup(project) {
  provideAddresses(project);
  project.provide('engines', execFileSync('bash', ['scripts/engines.sh'], { encoding: 'utf8' }).trim());
}
