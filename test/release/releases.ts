/**
 * Every release, oldest first. Each has a list in surface/released/, and is built from its commit for the upgrade test.
 * docs/testing.md says how to add one.
 */
export const RELEASES = [
  // One line for each release.
  { version: '0.1.0', commit: 'b8d666dc70c0c523930e3d08e72bb87cac208487' },
];
