for (const player of document.querySelectorAll(".player")) {
  const slider = player.querySelector("input");
  const rows = player.querySelectorAll(".row");
  const stepDetails = player.querySelectorAll(".step-detail");

  const showRow = (targetIndex) => {
    slider.value = targetIndex;
    const currentIndex = slider.valueAsNumber;
    rows.forEach((row, index) => {
      row.classList.toggle("current", index === currentIndex);
      row.classList.toggle("later", index > currentIndex);
      stepDetails[index].hidden = index !== currentIndex;
    });
    for (const arrow of player.querySelectorAll(".arrow")) arrow.classList.toggle("later", arrow.dataset.row > currentIndex);
  };
  const moveToRow = (targetIndex) => {
    player.classList.add("stepping");
    showRow(targetIndex);
    player.querySelector(".current .band").scrollIntoView({ block: "nearest" });
  };

  player.addEventListener("keydown", (event) => {
    const currentIndex = slider.valueAsNumber;
    const targetIndex = { ArrowLeft: currentIndex - 1, ArrowUp: currentIndex - 1, ArrowRight: currentIndex + 1, ArrowDown: currentIndex + 1,
                     Home: 0, End: rows.length - 1 }[event.key];
    if (targetIndex === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    moveToRow(targetIndex);
  });
  slider.addEventListener("input", () => moveToRow(slider.valueAsNumber));
  rows.forEach((row, index) => row.addEventListener("click", () => moveToRow(index)));
  for (const button of player.querySelectorAll("button"))
    button.addEventListener("click", () => moveToRow(slider.valueAsNumber + Number(button.dataset.move)));
  player.querySelector(".controls").hidden = false;
  showRow(slider.valueAsNumber);
}
