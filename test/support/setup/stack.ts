import { execFileSync } from 'node:child_process';
import provideAddresses from './addresses.js';

export default function setup(project) {
  provideAddresses(project);
  project.provide('validators', execFileSync('bash', ['scripts/validators.sh'], { encoding: 'utf8' }).trim());
}
