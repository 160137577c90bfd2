executable('image_driver', 'image_driver.c', dependencies: core)
