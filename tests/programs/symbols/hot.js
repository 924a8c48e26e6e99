function hotLoop(rounds) {
  let sum = 0;
  for (let i = 0; i < rounds; i++) sum = (sum * 31 + i) % 1000003;
  return sum;
}

function driver() {
  let sum = 0;
  while (process.cpuUsage().user < 600000) sum += hotLoop(200000);
  return sum;
}

console.log(process.pid, driver());
